"""Talking to BMCs. No other code imports sushy, or sees their passwords."""
