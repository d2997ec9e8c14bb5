"""Data for models that keep state: streams of steps, which are cut into stretches of one length to run."""
