"""The rule by which the searches over tours and over assignments choose among a sub-problem's shots.

Of the shots whose change of cost is within the sub-problem's allowance, the one of the lowest rank is taken:

    rank = change - stay_penalty    if the move sets a new record for its chain,
    rank = change + stay_penalty    else if it leaves the first item, or the first cut edge, as it is,
    rank = change                   otherwise.

So moves rank as in the sub-problem's K, except that the penalty for staying never outweighs a record.
"""

from qiskit_qap.support.jit import jit


@jit(forceinline=True)
def rank_move(change: float, above_best: float, stays: bool, stay_penalty: float) -> float:
    """The rank of a move of a chain whose cost lies ``above_best`` over its record."""
    return change - stay_penalty if change < -above_best else change + stay_penalty * stays
