import subprocess


def evaluate(path):
    guess = subprocess.run(["perl", path], capture_output=True, check=True).stdout
    return {"combined_score": 1 / (1 + abs(float(guess) - 10))}
