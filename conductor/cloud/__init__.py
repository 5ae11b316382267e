"""The only code that talks to a cloud. Each SDK is an extra, and is imported when it is first needed."""

from conductor.cloud.clouds import Clouds

__all__ = ["Clouds"]
