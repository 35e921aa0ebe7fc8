"""The LLM agent: its prompts, and the replies that it accepts."""
