# MONAI Label and MONAI Deploy each get an environment: Label pins old packages, and with the Deploy SDK
# installed, `import monai` needs CUDA's runtime library.

.PHONY: label deploy test-apps

label: .venv-label/installed
deploy: .venv-deploy/installed

test-apps: install label deploy .ohif_cache/installed
	RCAF_TEST_APPS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup tests/apps tests/docs

.venv-label/installed: pyproject.toml constraints.txt bundle/label-requirements.txt bundle/label-no-deps.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --editable . -r bundle/label-requirements.txt
	$(@D)/bin/pip install --quiet --no-deps -r bundle/label-no-deps.txt
	touch $@

.venv-deploy/installed: pyproject.toml constraints.txt bundle/deploy-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --editable . -r bundle/deploy-requirements.txt
	touch $@

# The prebuilt OHIF viewer, in which the tests open the Deploy app's results.
.ohif_cache/installed: bundle/apps.mk
	mkdir -p $(@D)
	cd $(@D) && tar xzf "$$(npm pack --silent @ohif/app@3.13.2)" package/dist
	touch $@
