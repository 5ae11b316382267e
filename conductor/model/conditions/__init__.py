"""Conditions, and all the words and advice that are made from them. Each capability has a module here."""
