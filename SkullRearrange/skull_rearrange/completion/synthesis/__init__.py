"""The paper's voxel rearrangement by matching patches."""
