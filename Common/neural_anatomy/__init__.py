"""What NeuralUnfolding and SkullRearrange share."""
