"""What holds new trials back, or cancels a launch."""
