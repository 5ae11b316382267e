"""What we make in a cloud, how it is recognised, and the planners that build it and take it away."""
