"""What people read: tables, comparisons, curves, figures and the model card."""
