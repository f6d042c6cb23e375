import unittest

from wordcount import most_common


class MostCommon(unittest.TestCase):
    def test_case_and_white_space_do_not_matter(self) -> None:
        assert most_common("The cat\tTHE\n the Cat sat", 2) == [("the", 3), ("cat", 2)]

    def test_ties_are_in_alphabetical_order(self) -> None:
        assert most_common("c b a c b a", 2) == [("a", 2), ("b", 2)]

    def test_a_short_text_gives_all_that_it_has(self) -> None:
        assert most_common("", 3) == []
        assert most_common("a", 3) == [("a", 1)]
