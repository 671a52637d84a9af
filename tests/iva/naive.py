"""The update rules one bin at a time, straight from their definitions."""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq


def normalised(w, V):
    return w.conj() / np.sqrt((w.conj() @ V @ w).real)


def pairs(n, iteration):
    distance = 1 + iteration % (n // 2)
    found = {}
    for m in range(n):
        found.setdefault(frozenset([m, (m + distance) % n]), [m, (m + distance) % n])
    return list(found.values())


def ip(W, V, iteration):
    for m in range(len(W)):
        W[m] = normalised(np.linalg.inv(W @ V[m])[:, m], V[m])
    return W


def ip2(W, V, iteration):
    for pair in pairs(len(W), iteration):
        spans = [np.linalg.inv(W @ V[k])[:, pair] for k in pair]
        vectors = eigh(*(P.conj().T @ V[k] @ P for P, k in zip(spans, pair)))[1]
        for P, k, h in zip(spans, pair, vectors.T[::-1]):
            W[k] = normalised(P @ h, V[k])
    return W


def iss(W, V, iteration):
    for m in range(len(W)):
        U = W @ V @ W.conj().T
        v = np.array([U[k, k, m] / U[k, m, m] for k in range(len(W))])
        v[m] = 1 - U[m, m, m].real ** -0.5
        W = W - np.outer(v, W[m])
    return W


def iss2(W, V, iteration):
    for pair in pairs(len(W), iteration):
        U, rows = W @ V @ W.conj().T, W[pair]
        blocks = U[:, pair][:, :, pair]
        for k in set(range(len(W))) - set(pair):
            W[k] -= U[k, k, pair] @ np.linalg.inv(blocks[k]) @ rows
        for k, h in zip(pair, eigh(*blocks[pair])[1].T):
            W[k] = normalised(h, blocks[k]) @ rows
    return W


def lqpqm(U, v, z):
    """The largest root of the slides' secular equation."""
    phi, vectors = np.linalg.eigh(U)
    weights = phi * abs(vectors.conj().T @ v) ** 2
    root = brentq(
        lambda x: x**2 * (weights / (x - phi) ** 2).sum() + z - x,
        phi[-1] * (1 + 1e-13),
        1e9,
        xtol=1e-15,
        maxiter=500,
    )
    return np.linalg.solve(root * np.eye(len(v)) - U, U @ v)


def ipa(W, V, iteration):
    for m in range(len(W)):
        U = W @ V @ W.conj().T
        G, o = np.linalg.inv(U[m]), np.delete(np.arange(len(W)), m)
        s, beta = U[o, m, m].real ** -0.5, U[o, o, m] / U[o, m, m]
        inner = G[np.ix_(o, o)]
        shift = np.linalg.solve(inner, G[o, m])
        z = (G[m, m] - G[m, o] @ shift).real
        c = np.ones(len(W), complex)
        c[o] = beta + s * lqpqm(s[:, None] * inner * s, (beta + shift) / s, z)
        row = normalised(G @ c, U[m]) @ W
        W = W - np.outer(c, W[m])
        W[m] = row
    return W


def auxiva(X, rule, n_iter):
    """Textbook Laplace AuxIVA: the outputs at microphone 0, loudest first, and the costs."""
    x = X.transpose(1, 2, 0)
    variances, axes = np.linalg.eigh(x @ x.conj().mT / len(X))
    W = (axes / np.sqrt(variances)[:, None]).conj().mT[:, ::-1].copy()
    offset, costs = 2 * np.linalg.slogdet(W)[1].mean(), []
    for iteration in range(n_iter):
        weights = (abs(W @ x) ** 2).mean(0) ** -0.5
        V = np.einsum("kn,fin,fjn->fkij", weights, x, x.conj()) / len(X)
        W = np.array([rule(W_f, V_f, iteration) for W_f, V_f in zip(W, V)])
        amplitudes = np.sqrt((abs(W @ x) ** 2).mean(0))
        costs.append(2 * amplitudes.mean(1).sum() - 2 * np.linalg.slogdet(W)[1].mean() + offset)
    Y = (np.linalg.inv(W)[:, 0, :, None] * (W @ x)).transpose(2, 0, 1)
    return Y[..., np.argsort(-(abs(Y) ** 2).sum((0, 1)))], np.array(costs)
