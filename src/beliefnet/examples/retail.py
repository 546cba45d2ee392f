"""A synthetic shop, as a SQLite file: which orders will be returned?"""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import FilePath

_SCHEMA = """
CREATE TABLE customers (customer_id INTEGER PRIMARY KEY, city TEXT, age INTEGER);
CREATE TABLE products (product_id INTEGER PRIMARY KEY, category TEXT, price REAL);
CREATE TABLE orders (
    order_id INTEGER PRIMARY KEY, buyer INTEGER REFERENCES customers, placed TEXT, returned TEXT
);
CREATE TABLE items (order_id INTEGER REFERENCES orders, product_id INTEGER REFERENCES products);
"""
_CITIES = ["Leeds", "Lyon", "Porto", "Turin"]
_CATEGORIES = ["books", "shoes", "toys"]
_PRODUCTS, _ORDERS_EACH, _MOST_ITEMS = 60, 10, 5
_YEAR = 365 * 86_400  # seconds


def shop(path: FilePath, orders: int = 3000, seed: int = 0) -> None:
    """Write a new database of `customers`, `products`, `orders` and their `items`.

    Returns depend on the buyer's age and habit, and on the share of shoes in the order. They are
    unknown for the last tenth of the orders.
    """
    if Path(path).exists():
        raise BeliefnetError(f"{path} exists already; name a new file")
    rng = np.random.default_rng(seed)
    people = orders // _ORDERS_EACH + 1
    ages, habits = rng.integers(18, 80, people), rng.normal(size=people)
    categories = rng.choice(_CATEGORIES, _PRODUCTS)
    buyers = rng.integers(people, size=orders)
    placed = np.datetime64("2024-01-01") + np.sort(rng.integers(_YEAR, size=orders)).astype("m8[s]")
    sizes = rng.integers(_MOST_ITEMS, size=orders) + 1
    owners = np.repeat(np.arange(orders), sizes)
    products = rng.integers(_PRODUCTS, size=len(owners))
    shoes = np.bincount(owners, categories[products] == "shoes") / sizes
    log_odds = 3 * shoes + habits[buyers] - 0.04 * ages[buyers]
    returned = np.where(rng.logistic(log_odds) > 0, "yes", "no").astype(object)
    returned[orders - orders // 10 :] = None
    tables = {
        "customers": (np.arange(people), rng.choice(_CITIES, people), ages),
        "products": (np.arange(_PRODUCTS), categories, rng.uniform(5, 90, _PRODUCTS).round(2)),
        "orders": (np.arange(orders), buyers, placed.astype(str), returned),
        "items": (owners, products),
    }
    with files.replacing(path) as scratch, closing(sqlite3.connect(scratch)) as database:
        database.executescript(_SCHEMA)
        for name, columns in tables.items():
            rows = zip(*(column.tolist() for column in columns))
            marks = ", ".join("?" * len(columns))
            database.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
        database.commit()
