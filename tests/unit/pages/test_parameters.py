"""A page drops no repeated parameter, and shows no invisible character."""


def test_two_selectors_both_apply_and_other_repeats_are_refused(pages, visitor):
    racks = {"both": ("web", "r1"), "only-pool": ("web", "r2"), "only-rack": ("db", "r1")}
    pages.save(*(pages.host(name, {"pool": pool, "rack": rack}) for name, (pool, rack) in racks.items()))

    text = visitor.open("/ui/hosts", selector=["pool=web", "rack=r1"]).text
    assert [name for name in racks if f"/ui/hosts/{name}" in text] == ["both"]
    refused = visitor.open("/ui/hosts", page=["1", "2"])
    assert refused.status_code == 400 and "is given twice" in refused.text


def test_an_invisible_character_is_escaped_wherever_it_is(pages, visitor):
    pages.save(pages.host("w1", reason="a\u202eb", details={"note": "c\u3164d"}))
    text = visitor.open("/ui/hosts/w1").text
    assert "c\\u3164d" in text and not {"\u202e", "\u3164"} & set(text)
