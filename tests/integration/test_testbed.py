def test_a_node_keeps_what_it_was_given(cluster):
    cluster.add_node("worker", labels={"disk": "ssd"})

    assert cluster.labels("worker") == {"disk": "ssd"}
    assert cluster.taints("worker") == []
