"""shaders/pendulum.slang in double precision, as the examples run it."""

import numpy as np


def slopes(steps):
    """Of the last angle, by each stiffness."""

    def final_angle(stiffness):
        angle, speed = 1.0, 0.0
        for i in range(steps):
            speed += 0.01 * (0.5 * np.cos(i * 0.01) - stiffness * np.sin(angle) - 0.1 * speed)
            angle += 0.01 * speed
        return angle

    return [(final_angle(k + 1e-6) - final_angle(k - 1e-6)) / 2e-6 for k in (2, 4, 6, 8)]
