"""The driver for IAM and EC2."""
