"""The benchmark. Each row runs its floor or peer in the same run, in turns."""
