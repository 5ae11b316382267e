"""The real engine and store on a virtual clock, against models of Kubernetes and the clouds."""
