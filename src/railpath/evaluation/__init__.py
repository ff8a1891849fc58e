"""Evaluation metrics, including those of the TPE-Net and DWPIS papers."""
