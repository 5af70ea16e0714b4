"""Looks at Jobs and Services, changes them, and steers and follows their rollouts."""
