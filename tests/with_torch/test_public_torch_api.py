from public_names import assert_pinned


def test_names_and_signatures():
    assert_pinned("clconv.torch")
