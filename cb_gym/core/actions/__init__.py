"""The action spaces: arms, candidates, slates, and continuous ones such as an interval."""
