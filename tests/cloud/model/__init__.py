"""The clouds in memory, for simulation. tests/cloud/contract.py holds them to the real ones."""

from tests.cloud.model.clouds import ModelClouds

__all__ = ["ModelClouds"]
