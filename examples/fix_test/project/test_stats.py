import unittest

from stats import median


class Median(unittest.TestCase):
    def test_unsorted_values(self):
        self.assertEqual(median([9, 1, 5]), 5)

    def test_even_count(self):
        self.assertEqual(median([1, 2, 4, 9]), 3)
