"""The parts of bench/matrix."""
