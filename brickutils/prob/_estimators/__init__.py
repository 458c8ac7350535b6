"""Objectives for fitting guides and models, with estimators of their gradients."""
