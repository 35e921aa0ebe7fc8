"""Groups words that have the same letters."""


def are_anagrams(first: str, second: str) -> bool:
    """Whether the two have the same letters, in any order and letter case."""
    return sorted(first.lower()) == sorted(second.lower()) and len(first) == len(second)


def group(words: list[str]) -> list[list[str]]:
    """The words in groups of anagrams. Groups and words keep the order in which they first came."""
    groups: list[list[str]] = []
    for word in words:
        matching = [known for known in groups if are_anagrams(known[0], word)]
        if matching:
            matching[0].append(word)
        else:
            groups.append([word])
    return groups
