"""The `fast` method: a B-spline sheet, fitted coarse to fine by quasi-Newton steps."""
