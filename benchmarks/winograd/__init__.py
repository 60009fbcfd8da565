"""Train the scoreboard's U-Net twice as fast on a CPU, with gradients equal up to rounding."""
