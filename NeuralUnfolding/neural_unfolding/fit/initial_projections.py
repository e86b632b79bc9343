"""Simple maps of the nodes to a plane, from which layouts start."""

import numpy as np

from neural_unfolding.fit.graph import Graph

TRUNK_ANGLE = np.radians(260)
TRUNK_ROUGHNESS = 0.25  # spread of the radius, as a share of it
TRUNK_UNITS = 55.0  # a larger radius than a heart's


def principal_axes(points: np.ndarray) -> np.ndarray:
    """Rows, longest first. Where a straight curve leaves the choice open, it is coronal."""
    covariance = np.cov(points.T, bias=True)
    axes = np.linalg.eigh(covariance + np.diag([2, 0, 1]) * 1e-5 * covariance.trace())[1].T[::-1]
    return axes * np.sign(axes @ [1, 0.9, 0.8])[:, None]


def nearest_plane(uv: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(2, 3) orthonormal rows that best take centred places to points, straight ones included."""
    moments = uv.T @ (points - points.mean(0))
    moments += 1e-4 * np.linalg.norm(moments) * principal_axes(points)[:2]
    left, _, right = np.linalg.svd(moments, full_matrices=False)
    return left @ right


def fit_sphere(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Centre and radius, in two or three dimensions."""
    system = np.c_[2 * points, np.ones(len(points))]
    centre = np.linalg.lstsq(system, (points**2).sum(1), rcond=1e-6)[0][:-1]
    return centre, float(np.linalg.norm(points - centre, axis=1).mean())


def unroll_cylinder(
    graph: Graph, points: np.ndarray, axis: int, seam: complex = 0
) -> tuple[np.ndarray, float]:
    """The map, and the angle that it spans, which is nan if it severs a curve.

    The cut is farthest from the nodes, with a preference for the direction `seam`.
    """
    across, along = np.delete(points, axis, 1), points[:, axis]
    around = (across - fit_sphere(across)[0]) @ [1, 1j]
    cuts = np.exp(1j * np.linspace(0, 2 * np.pi, 72, endpoint=False))
    angles = np.angle(-around / cuts[:, None])
    severed = (np.abs(np.subtract(*angles.T[graph.edges.T])) > np.pi).sum(0)
    crowding = np.exp(4 * (np.abs(angles) - np.pi)).mean(1) * (1 - (cuts * np.conj(seam)).real / 2)
    best = np.argmin(severed + crowding / 2)
    powers = np.vander((along - along.mean()) / (np.ptp(along) + 1e-9), 3)
    radius = powers @ np.linalg.lstsq(powers, np.abs(around), rcond=1e-3)[0]  # it may taper
    angle = angles[best] - (angles[best].min() + angles[best].max()) / 2
    span = np.nan if severed[best] else float(np.ptp(angle))
    return np.c_[radius * angle, along, np.abs(around) - radius], span


def unroll_trunk(graph: Graph) -> np.ndarray | None:
    """Targets that go round the body, as ribs do, are always opened at the front.

    Other maps may distort them less, but readers expect the spine down the middle.
    """
    unrolled, span = unroll_cylinder(graph, graph.points, 2, seam=-1j)
    radius = fit_sphere(graph.points[:, :2])[1]
    is_trunk = (
        span > TRUNK_ANGLE
        and unrolled[:, 2].std() < TRUNK_ROUGHNESS * radius
        and np.ptp(unrolled[:, 1]) > radius > TRUNK_UNITS
    )
    return unrolled if is_trunk else None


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


def initial_projections(graph: Graph) -> np.ndarray:
    """(guesses, n, 3): two flat coordinates and a height."""
    if (trunk := unroll_trunk(graph)) is not None:
        return trunk[None]
    points = (graph.points - graph.points.mean(0)) @ principal_axes(graph.points).T
    tilted = []
    for axis, angle in ((0, 0.8), (0, -0.8), (0, np.pi / 2), (1, 0.7), (1, -0.7)):
        turned = (points[:, 1 - axis] + 1j * points[:, 2]) * np.exp(1j * angle)
        tilted.append(np.c_[points[:, axis], turned.real, turned.imag])
    cylinders = [unroll_cylinder(graph, points, axis)[0] for axis in range(3)]
    return np.array([points, *cylinders, unroll_sphere(points), *tilted])
