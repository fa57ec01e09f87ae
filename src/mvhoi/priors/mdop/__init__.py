"""The paper's first stage: the motion-driven object prior."""
