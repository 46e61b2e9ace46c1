"""What any long job needs: workers, progress and checkpoints."""
