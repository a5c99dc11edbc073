"""Running the tour here puts its signatures in the list that the wheel ships."""

import pytest
from tour import TOURS, digest


@pytest.mark.filterwarnings("ignore:pruning=.pre. left a single leaf", "ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("tour", TOURS)
def test_each_tour_passes_its_own_checks(tour):
    assert digest(tour)
