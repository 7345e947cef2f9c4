"""The mean of a function over a box, with derivatives that include the movement of its jumps.

A jump lies on an *edge*: the places at which some *decision*, such as a comparison or a `floor`, changes its outcome.
The decision's *margin* `c` is zero there. As a parameter moves the edge, it sweeps over a part of the box, and the
integral gains the jump times that part. We find edges where they cross the lines through the samples along each axis.
In units of one cell, a crossing along the axis `a` adds to the derivative of the cell's mean

    (f_high - f_low) * dc * c_a / |grad c|^2

where `dc` is the derivative of the margin. The squares of a normal's components add up to 1, so the axes share an
edge among them.

`mean` builds the function, and `derivatives` its derivatives. Those `search` for crossings, in variants of the function
that `lockstep` makes for each of the `watchers`. `motion` says which decisions count, and `exposure` which can be seen.
"""
