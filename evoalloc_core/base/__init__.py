"""Small tools that every layer uses: errors, randomness, threads, the journal's protocol and prompts."""
