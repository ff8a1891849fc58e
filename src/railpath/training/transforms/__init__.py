"""Cropping and augmentation of training images."""
