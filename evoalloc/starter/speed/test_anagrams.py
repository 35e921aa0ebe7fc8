"""What a faster version must still do."""

import unittest

from anagrams import are_anagrams, group


class AnagramTests(unittest.TestCase):
    def test_letter_case_is_ignored(self) -> None:
        self.assertTrue(are_anagrams("Listen", "Silent"))

    def test_each_letter_counts(self) -> None:
        self.assertFalse(are_anagrams("aab", "abb"))
        self.assertFalse(are_anagrams("ab", "abb"))

    def test_groups_keep_their_order(self) -> None:
        self.assertEqual(group(["tea", "", "bat", "Eat", "tea"]), [["tea", "Eat", "tea"], [""], ["bat"]])

    def test_no_words_make_no_groups(self) -> None:
        self.assertEqual(group([]), [])
