"""Tests that each take the real engine through one story, on the rig and models of tests/simulation."""
