"""What the nodes share: their base class, parameters, inputs, outputs and threads."""
