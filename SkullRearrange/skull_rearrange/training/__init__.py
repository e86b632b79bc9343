"""Making the shape prior and the networks from complete skulls."""
