import pytest

from recall import services


@pytest.mark.parametrize(
    ("query", "fits"),
    [("how are emails retried", True), ("provider", True), ("paint the order button blue in the page header", False)],
)
def test_a_result_says_whether_it_fits_since_its_score_only_orders(save, query, fits):
    save("Order emails are retried 8 times because the provider raised its limit.")

    (result,) = services.search_memories(query, "shop").results

    assert result.fits == fits and result.score > 0.5
