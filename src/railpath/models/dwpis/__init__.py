"""DWPIS: Dynamic-Weight Parallel Instance and Skeleton Network."""
