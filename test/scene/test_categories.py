from f2mf_ros.classes import named_classes
from f2mf_ros.scene.categories import OTHER, PERSON, VEHICLE, Categories


def test_a_name_that_counts_as_moving_gets_the_role_that_it_means():
    roles = {"ped": PERSON, "moped": PERSON, "vehicle.bicycle": PERSON, "dog": OTHER}
    roles |= dict.fromkeys(("SUV", "ParkedCar", "buses", "auto_rickshaw"), VEHICLE)
    assert Categories(named_classes(list(roles))).roles[: len(roles)].tolist() == list(roles.values())
