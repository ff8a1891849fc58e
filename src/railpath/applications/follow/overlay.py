"""Draws the guidance on a frame."""

import math

import cv2

from railpath.applications.follow.follower import Guidance
from railpath.geometry.camera import Camera
from railpath.io.drawing import draw_caption, draw_scene
from railpath.structures.arrays import Image
from railpath.structures.scene import Scene


def draw_guidance(scene: Scene, guidance: Guidance | None, image: Image, camera: Camera) -> Image:
    """Draws the tracks, an arrow for the velocity command, and a caption with the offset, heading error and speed."""
    canvas = draw_scene(scene, image)
    height, width = image.shape[:2]
    text = "no track: stop"
    if guidance:
        command = guidance.command
        speed = math.hypot(command.forward_m_s, command.right_m_s)
        camera_yaw_rad = math.radians(camera.mount.yaw_deg if camera.mount else 0)
        bearing = math.atan2(command.right_m_s, command.forward_m_s) + camera_yaw_rad
        length = min(speed / 12, 0.45) * height
        tip = (round(width / 2 + length * math.sin(bearing)), round(height / 2 - length * math.cos(bearing)))
        cv2.arrowedLine(canvas, (width // 2, height // 2), tip, (255, 40, 40), max(width // 300, 2), cv2.LINE_AA)
        heading = math.degrees(guidance.heading_error_rad)
        text = f"offset {guidance.offset_m:+.2f} m   heading {heading:+.0f} deg   {speed:.1f} m/s"
    draw_caption(canvas, text, (width // 50, max(width // 30, 16)))
    return canvas
