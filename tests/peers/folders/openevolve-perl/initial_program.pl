# EVOLVE-BLOCK-START
my $guess = 3;
# EVOLVE-BLOCK-END
print $guess;
