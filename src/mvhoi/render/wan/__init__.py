"""The paper's second stage, on diffusers' Wan-VACE."""
