"""Initial projections of the nodes onto planes, cylinders and a sphere, for the layouts.

A projection is (n, 3): two flat coordinates and a height, in the fit's unit.
"""

import numpy as np

from neural_anatomy.core.polylines import unit_vectors
from neural_unfolding.fit.graph import Graph

TORSO_ANGLE = np.radians(260)  # targets that go this far round the body are a rib cage
TORSO_ROUGHNESS = 0.25  # spread of the radius, as a share of it
TORSO_RADIUS_UNITS = 55.0  # a larger radius than a heart's


def principal_axes(points: np.ndarray) -> np.ndarray:
    """The principal axes of (n, 3) points, as rows from the longest to the shortest.

    Where a straight curve leaves the choice open, the first two span a coronal plane.
    """
    covariance = np.cov(points.T, bias=True)
    axes = np.linalg.eigh(covariance + np.diag([2, 0, 1]) * 1e-5 * covariance.trace())[1].T[::-1]
    return axes * np.sign(axes @ [1, 0.9, 0.8])[:, None]


def nearest_plane(uv: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(2, 3) orthonormal rows that best take centred uv (n, 2) to points (n, 3).

    This is an orthogonal Procrustes fit. The principal axes settle it where the points are in line.
    """
    moments = uv.T @ (points - points.mean(0))
    moments += 1e-4 * np.linalg.norm(moments) * principal_axes(points)[:2]
    left, _, right = np.linalg.svd(moments, full_matrices=False)
    return left @ right


def fit_sphere(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and radius of the least-squares sphere or circle of (n, 3) or (n, 2) points."""
    system = np.c_[2 * points, np.ones(len(points))]
    centre = np.linalg.lstsq(system, (points**2).sum(1), rcond=1e-6)[0][:-1]
    return centre, float(np.linalg.norm(points - centre, axis=1).mean())


def unroll_cylinder(
    graph: Graph, points: np.ndarray, axis: int, seam: complex = 0
) -> tuple[np.ndarray, float]:
    """Unroll the nodes from a tapering cylinder, cut where it is farthest from them.

    Args:
        graph: Its edges say where a cut would sever a curve.
        points: (n, 3) the nodes, in any frame.
        axis: The coordinate that runs along the cylinder.
        seam: A preferred direction for the cut, as a complex number in the other two coordinates.

    Returns:
        The projection, and the angle in radians that it spans, which is NaN if it severs a curve.
    """
    across, along = np.delete(points, axis, 1), points[:, axis]
    # Points across the axis are complex numbers, so that a division turns them.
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


def unroll_torso(graph: Graph, is_rib_cage: bool) -> np.ndarray | None:
    """The projection of targets that go round the body, as ribs do, or else None.

    It is always opened at the front. Others may distort less, but readers expect the spine down the
    middle.
    """
    unrolled, span = unroll_cylinder(graph, graph.points, 2, seam=-1j)
    radius = fit_sphere(graph.points[:, :2])[1]
    is_round = span > TORSO_ANGLE and unrolled[:, 2].std() < TORSO_ROUGHNESS * radius
    is_large = np.ptp(unrolled[:, 1]) > radius > TORSO_RADIUS_UNITS
    return unrolled if is_rib_cage or (is_round and is_large) else None


def unroll_sphere(points: np.ndarray) -> np.ndarray:
    """The azimuthal equidistant projection of (n, 3) points, about the side that they are on."""
    centre, radius = fit_sphere(points)
    rays = points - centre
    distances = np.linalg.norm(rays, axis=1) + 1e-9
    pole = (rays / distances[:, None]).mean(0)
    axes = np.linalg.svd(pole[None])[2]
    local = rays @ axes.T
    polar = np.arccos((local[:, 0] * np.sign(axes[0] @ pole) / distances).clip(-1, 1))
    return np.c_[radius * polar[:, None] * unit_vectors(local[:, 1:]), distances - radius]


def initial_projections(graph: Graph, is_rib_cage: bool) -> np.ndarray:
    """(projections, n, 3): one for a rib cage, and otherwise ten, with the PCA plane first."""
    if (torso := unroll_torso(graph, is_rib_cage)) is not None:
        return torso[None]
    points = (graph.points - graph.points.mean(0)) @ principal_axes(graph.points).T
    tilted = []
    for axis, angle in ((0, 0.8), (0, -0.8), (0, np.pi / 2), (1, 0.7), (1, -0.7)):
        turned = (points[:, 1 - axis] + 1j * points[:, 2]) * np.exp(1j * angle)
        tilted.append(np.c_[points[:, axis], turned.real, turned.imag])
    cylinders = [unroll_cylinder(graph, points, axis)[0] for axis in range(3)]
    return np.array([points, *cylinders, unroll_sphere(points), *tilted])
