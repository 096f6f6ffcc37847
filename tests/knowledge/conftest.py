import pytest

from tests.knowledge.stand_ins import Services
from tests.support import make_repository

SHOP = {
    "shop/cart.py": (
        "from shop.prices import discount\n\n\n"
        "def add_item(basket, item):\n    basket.append(item)\n\n\n"
        "def checkout_total(basket):\n    return sum(basket) - discount(basket)\n"
    ),
    "shop/prices.py": "def discount(basket):\n    return 5 if len(basket) > 3 else 0\n",
    "shop/vehicle.py": "def brake(car):\n    car.speed = 0\n",
    "shop/pets.py": "def feed(dog):\n    dog.hungry = False\n",
    "tests/test_cart.py": "from shop import cart\n\n\ndef test_empty():\n    assert cart\n",
    "pyproject.toml": '[project]\nname = "shop"\n',
    "README.md": "# Shop\n\nSells things.\n",
}


@pytest.fixture
def shop(tmp_path):
    return make_repository(tmp_path, SHOP)


@pytest.fixture
def services(monkeypatch):
    monkeypatch.delenv("CLOUDFLARE_API_TOKEN", raising=False)
    with Services() as server:
        yield server
        server.shutdown()
