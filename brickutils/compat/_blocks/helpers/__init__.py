"""The helpers of Blocks that no native code needs."""
