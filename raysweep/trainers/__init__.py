"""What every trainer shares, and the trainers that run inside their own Tune trial. Imports no torch."""
