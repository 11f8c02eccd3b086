import click

from edgeclf.cli import options
from edgeclf.cli.output import print_json, print_table


@click.command("recipes")
@click.argument("name", required=False)
@options.common
def command(name: str | None, as_json: bool) -> None:
    """List the built-in recipes, or print one to edit.

    \b
    Example:
      edgeclf recipes small-cnn > mine.toml
    """
    from edgeclf.recipe import built_in_recipes, load_recipe, recipe_path

    if as_json:
        print_json(load_recipe(name) if name else list(map(load_recipe, built_in_recipes())))
    elif name:
        click.echo(recipe_path(name).read_text(encoding="utf-8"), nl=False)
    else:
        rows = [
            (recipe.name, recipe.description) for recipe in map(load_recipe, built_in_recipes())
        ]
        print_table(("Recipe", "Description"), rows, text_columns=2)
