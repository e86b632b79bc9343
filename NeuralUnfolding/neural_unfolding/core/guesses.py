"""Simple maps of the nodes to a plane, from which layouts start."""

import numpy as np

from neural_unfolding.core.graph import Graph


def principal_axes(points: np.ndarray) -> np.ndarray:
    """Rows, longest first. Where a straight curve leaves the choice open, it is coronal."""
    covariance = np.cov(points.T, bias=True)
    axes = np.linalg.eigh(covariance + np.diag([2, 0, 1]) * 1e-5 * covariance.trace())[1].T[::-1]
    return axes * np.sign(axes @ [1, 0.9, 0.8])[:, None]


def fit_sphere(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Centre and radius, in two or three dimensions."""
    system = np.c_[2 * points, np.ones(len(points))]
    centre = np.linalg.lstsq(system, (points**2).sum(1), rcond=1e-6)[0][:-1]
    return centre, float(np.linalg.norm(points - centre, axis=1).mean())


def unroll_cylinder(graph: Graph, points: np.ndarray, axis: int) -> np.ndarray:
    """Cut along the line that severs no edge and is farthest from the nodes."""
    across = np.delete(points, axis, 1)
    centre, radius = fit_sphere(across)
    around = (across - centre) @ [1, 1j]
    angles = np.angle(around * np.exp(1j * np.linspace(0, 2 * np.pi, 72, endpoint=False))[:, None])
    severed = (np.abs(np.subtract(*angles.T[graph.edges.T])) > np.pi).sum(0)
    crowding = np.exp(4 * (np.abs(angles) - np.pi)).mean(1)
    angle = angles[np.argmin(severed + crowding)]
    return np.c_[radius * angle, points[:, axis], np.abs(around) - radius]


def unroll_sphere(points: np.ndarray) -> np.ndarray:
    """An equidistant map about the side that the nodes are on."""
    centre, radius = fit_sphere(points)
    rays = points - centre
    distances = np.linalg.norm(rays, axis=1) + 1e-9
    pole = (rays / distances[:, None]).mean(0)
    axes = np.linalg.svd(pole[None])[2]
    local = rays @ axes.T
    polar = np.arccos((local[:, 0] * np.sign(axes[0] @ pole) / distances).clip(-1, 1))
    sideways = local[:, 1:] / (np.linalg.norm(local[:, 1:], axis=1, keepdims=True) + 1e-9)
    return np.c_[radius * polar[:, None] * sideways, distances - radius]


def guesses(graph: Graph) -> np.ndarray:
    """(guesses, n, 3): two flat coordinates and a height. The first is the principal plane."""
    points = (graph.points - graph.points.mean(0)) @ principal_axes(graph.points).T
    tilted = []
    for axis, angle in ((0, 0.8), (0, -0.8), (0, np.pi / 2), (1, 0.7), (1, -0.7)):
        turned = (points[:, 1 - axis] + 1j * points[:, 2]) * np.exp(1j * angle)
        tilted.append(np.c_[points[:, axis], turned.real, turned.imag])
    cylinders = [unroll_cylinder(graph, points, axis) for axis in range(3)]
    return np.array([points, *cylinders, unroll_sphere(points), *tilted])
